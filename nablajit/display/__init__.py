"""Web pages and terminal tables, as the inspection, the validation and the command share them."""
