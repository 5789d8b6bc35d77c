# Slicer installs only the files that are listed. A test holds these lists to the tree.
set(MODULE_PYTHON_SCRIPTS
  MCUncertainty.py
  MCUncertaintyLib/__init__.py
  MCUncertaintyLib/analysis.py
  MCUncertaintyLib/editing.py
  MCUncertaintyLib/marks.py
  MCUncertaintyLib/panel/__init__.py
  MCUncertaintyLib/panel/case.py
  MCUncertaintyLib/panel/findings.py
  MCUncertaintyLib/panel/lists.py
  MCUncertaintyLib/panel/maps.py
  MCUncertaintyLib/panel/panel.py
  MCUncertaintyLib/panel/worklist.py
  MCUncertaintyLib/sampling.py
  MCUncertaintyLib/settling.py
  MCUncertaintyLib/worklist.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/MCUncertainty.png
  )

slicerMacroBuildScriptedModule(
  NAME MCUncertainty
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT MCUncertainty.py)
endif()
