"""The Slicer side of reviewing: findings, contours and the worklist. It never loads torch."""
