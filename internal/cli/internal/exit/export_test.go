package exit

var WithNextStep, ListCommands = withNextStep, listCommands
