"""`om.odds_table`: the table of ratios for a paper."""
