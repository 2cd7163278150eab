"""KeypointKDE: 3D SIFT-Rank keypoints and kernel density evidence."""
