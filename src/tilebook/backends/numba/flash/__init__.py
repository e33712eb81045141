"""Flash attention: the online softmax, over one block of keys after another."""
