"""Assignment and evidence in, result out. Nothing here runs or reads what a student wrote."""
