"""MNIST Dialog (Seo et al., 2017), regenerated. docs/data.md describes it."""
