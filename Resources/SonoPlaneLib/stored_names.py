"""The names that saved scenes and application settings contain. Changing a value breaks existing files.

The reference roles of landmarks, planes, calipers and segmentations are the subjects of `sonoplane.core.reasons`.
"""

# Node attributes
RECORD_ATTRIBUTE = "SonoPlane.case"  # marks the record node of a case
SCAN_METADATA_ATTRIBUTE = "SonoPlane.scan"  # on a volume node: JSON metadata that its geometry cannot express
HOVER_LOCK_ATTRIBUTE = "SonoPlane.lockedForMouse"  # on a caliper node that `ControlPointLock` has locked

# Parameters of a record node
RESULT_PARAMETER = "draft"
AUTOMATIC_RESULT_PARAMETER = "automatic"
FINGERPRINT_PARAMETER = "scan"
IS_ALIGNED_PARAMETER = "aligned"

# References from a record node to nodes that the case does not manage
VOLUME_REFERENCE = "volume"
ORIGINAL_TRANSFORM_REFERENCE = "outer"  # the volume's parent transform before the alignment replaced it

# Reference roles from a record node to the nodes of its result
ALIGNMENT_ROLE = "alignment"
TABLE_ROLE = "table"
CONTOUR_PREFIX = "outline."  # followed by the name of the measurement

# Reference from a volume node to the record node of its current case
CURRENT_CASE_REFERENCE = "SonoPlaneCase"

# Parameters and references of the modules' parameter nodes
ANATOMY_PARAMETER = "Anatomy"
SINGLE_FETUS_PARAMETER = "OneFetus"
SELECTED_VOLUME_REFERENCE = "Volume"

TRUE_VALUE = "yes"  # of a boolean attribute or parameter

# Application settings
MODEL_DIRECTORY_SETTING = "SonoPlane/ModelFolder"
