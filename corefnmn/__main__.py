from corefnmn.cli.app import main

main()
