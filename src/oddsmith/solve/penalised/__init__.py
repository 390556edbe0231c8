"""The solver for penalised GLMs: proximal Newton steps along a path of strengths."""
