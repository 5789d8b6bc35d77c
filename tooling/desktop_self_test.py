"""Run inside desktop Slicer: open each module, run its self-test, and exit with the verdict."""

import traceback

import slicer

try:
    slicer.util.selectModule("MMEFSegmentation")
    from MMEFSegmentation import MMEFSegmentationTest

    MMEFSegmentationTest().runTest()
    slicer.util.selectModule("MCUncertainty")
    from MCUncertainty import MCUncertaintyTest

    MCUncertaintyTest().runTest()
except Exception:
    traceback.print_exc()
    slicer.util.exit(1)
else:
    print("The MMEF self-test passed.")
    slicer.util.exit(0)
