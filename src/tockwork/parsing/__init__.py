"""Reading what people write: fields, text in any charset, and names that are nearly right."""
