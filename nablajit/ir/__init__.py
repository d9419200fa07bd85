"""The intermediate representation: typed SSA in which loops and branches stay loops and branches."""
