"""Finding and describing 3D SIFT-Rank keypoints."""
