"""Programs and dialogs on users' images."""
