"""DICOM in and out. pydicom and highdicom load only when a DICOM file is read or written."""
