# Writes designs.json: model.matrix for many formulas, on fitted and on new rows. Run from this
# folder. Each column is kept as its sums with two fixed vectors, which any wrong entry changes.
library(splines)
set.seed(1)
n <- 90
ranks <- c("low", "mid", "high", "top", "max")
make <- function(n, spread) {
  data.frame(
    y = round(rnorm(n), 2),
    x = round(rnorm(n, 5, 2 * spread), 2),
    z = round(runif(n, 1 / spread, 9 * spread), 2),
    k = sample(1:6, n, TRUE),
    # Tied at both ends, and in the middle.
    tied = sample(c(0, 0, 0, 0, 0, 0, 1, 2, 3, 3, 3, 3, 4, 6, 9, 9, 9, 9, 9), n, TRUE),
    a = sample(c("p", "q", "r"), n, TRUE),
    b = sample(c("u", "v"), n, TRUE),
    g = sample(c("east", "north", "south", "west", "zenith", "centre"), n, TRUE),
    flag = runif(n) < 0.4,
    o = sample(ranks, n, TRUE),
    `my var` = round(rexp(n), 2),
    dose.mg = sample(c(0.5, 1, 2.5, 10), n, TRUE),
    check.names = FALSE
  )
}
with_gaps <- function(d) cbind(d, gap = replace(d$z, d$k == 2, NA), ga = replace(d$a, d$k == 3, NA))
fitted <- with_gaps(make(n, 1))
new <- with_gaps(make(12, 2))
# An ordered column has treatment contrasts in Oddsmith.
typed <- function(d) {
  d$o <- factor(d$o, ranks, ordered = TRUE)
  contrasts(d$o) <- "contr.treatment"
  d
}

# R's spelling is given second where Oddsmith's differs.
formulas <- strsplit(readLines("designs.txt"), " +=> +")

sums <- function(x) {
  rows <- seq_len(nrow(x))
  crossprod(cbind(sin(rows), cos(3 * rows) + 1), x)
}

answers <- function(spellings) {
  formula <- as.formula(paste("y ~", tail(spellings, 1)))
  frame <- model.frame(formula, typed(fitted), drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)
  right <- delete.response(terms(frame))
  # R learns these again from the new rows, or has no interval for some of them.
  relearns <- grepl(paste0(
    "cut\\((x|z)|(mean|median|quantile|IQR)\\(|I\\(scale|(relevel|C)\\((g|k|o)|",
    "factor\\(., labels|as.numeric\\(factor|addNA|exclude = NULL"
  ), spellings)
  later <- if (!any(relearns)) suppressWarnings({
    rows <- model.frame(right, typed(new), xlev = .getXlevels(right, frame))
    sums(model.matrix(right, rows, contrasts.arg = attr(x, "contrasts")))
  })
  list(
    formula = spellings[1], names = I(colnames(x)), rows = nrow(x), sums = sums(x), new = later,
    is_respelled = length(spellings) > 1
  )
}

json <- function(x) {
  jsonlite::toJSON(x, "columns", auto_unbox = TRUE, digits = I(11), null = "null", na = "null")
}
cases <- paste(sapply(formulas, function(f) json(answers(f))), collapse = ",\n")
writeLines(
  sprintf('{"fitted": %s,\n"new": %s,\n"cases": [\n%s\n]}', json(fitted), json(new), cases),
  "designs.json"
)
