"""The torch modules that turn one modality into masses."""
