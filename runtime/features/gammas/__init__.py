"""Second derivatives. They need no hook: a client of the engine adds rows, and contrasts their Greeks."""
