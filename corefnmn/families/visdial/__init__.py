"""The paper's model for VisDial: any words in its texts, and answers that are ranked."""
