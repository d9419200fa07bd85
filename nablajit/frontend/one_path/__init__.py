"""What goes wrong when a pricer that simulates all its paths at once is asked for only one."""
