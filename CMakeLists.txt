cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(MMEF)

# The repository has no public address yet. This is the one place for it: the Extensions Index
# needs these three as literal URLs, and scripts/package derives the catalogue entry from them.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerMMEF")
set(EXTENSION_ICONURL "https://example.org/SlicerMMEF/main/MMEFSegmentation/Resources/Icons/MMEFSegmentation.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerMMEF/main/Resources/Screenshots/result.png")

set(EXTENSION_CONTRIBUTORS "The MMEF contributors")
set(EXTENSION_DESCRIPTION "Segments tumours on MRI or PET/CT, and shows where the result should not be trusted. Research software, not a medical device.")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MMEFSegmentation)
add_subdirectory(MCUncertainty)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
