"""From columns to a design: the schema, the encoding, and the products Xβ, Xᵀv and XᵀWX."""
