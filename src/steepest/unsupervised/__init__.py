"""Learning without labels: k-means, principal components and scaling."""
