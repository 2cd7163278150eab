cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(BrainPatterns)

# Packaging/build_archive.py reads the settings from here to find_package, so keep them plain set() calls.

# The catalogue reads this file as text, so no address may come from a variable.
# Packaging/set_address.py writes the project's public address into the home page and before each picture.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CATEGORY "Quantification")
set(EXTENSION_CONTRIBUTORS "The BrainPatterns contributors")
set(EXTENSION_DESCRIPTION "Which group a brain scan resembles, how sure that is, and where the evidence lies. For research, not diagnosis.")
set(EXTENSION_ICONURL "/raw/main/Resources/BrainPatterns.png")
set(EXTENSION_SCREENSHOTURLS "/raw/main/Resources/Screenshots/BrainHMAX.png /raw/main/Resources/Screenshots/KeypointKDE.png")
set(EXTENSION_DEPENDS "NA")

# What is shipped: these kinds of file, at any depth in the engine's and the modules' folders.
set(ENGINE "brainpatterns")
set(MODULES "BrainHMAX;KeypointKDE")
set(SCRIPT_PATTERNS "*.py")
set(RESOURCE_PATTERNS "*.bphmax;*.bpkde;*.jinja;*.nii.gz;*.png;*.ui;LICENSE.txt")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Ship a folder's files, at their paths from the current source folder. Further arguments go to Slicer.
function(brainpatterns_ship name folder)
  foreach(kind SCRIPT RESOURCE)
    list(TRANSFORM ${kind}_PATTERNS PREPEND "${folder}/" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE ${kind}_FILES RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  endforeach()
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${SCRIPT_FILES} RESOURCES ${RESOURCE_FILES} ${ARGN})
endfunction()

function(brainpatterns_add_module name)
  brainpatterns_ship(${name} ${CMAKE_CURRENT_SOURCE_DIR} WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${name}.py)
  endif()
endfunction()

brainpatterns_ship(Engine ${CMAKE_CURRENT_SOURCE_DIR}/${ENGINE})
foreach(module ${MODULES})
  add_subdirectory(${module})
endforeach()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
