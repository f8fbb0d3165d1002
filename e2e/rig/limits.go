package rig

// AllLimits is for --accept-unenforced, so that an executor serves whoever runs the test.
const AllLimits = "cpu,memory,processes"
