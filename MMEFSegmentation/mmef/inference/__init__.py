"""Running a model: prepared volumes -> masses per modality -> Result."""
