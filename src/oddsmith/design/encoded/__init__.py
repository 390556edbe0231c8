"""The design matrix in blocks of rows, and the products Xβ, Xᵀv and XᵀWX."""
