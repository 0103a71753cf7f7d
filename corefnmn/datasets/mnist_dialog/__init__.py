"""MNIST Dialog (Seo et al., 2017), regenerated. docs/digits.md describes it."""
