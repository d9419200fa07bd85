"""What lies between a call and the runtime: options, arguments, scenarios and results."""
