package checkpoint

const insideVariable = "SPINDLE_TEST_SMALL_DISK"
