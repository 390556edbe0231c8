# Models with absorbed effects, from fixest. Run from this folder: Rscript absorbed.R
suppressMessages(library(fixest))
data(trade)
trade <- subset(trade, Year >= 2015 & Product <= 4)
trade <- transform(trade, dist_km = round(dist_km), Euros = signif(Euros / 1e6, 4))
write.csv(trade, "data/trade.csv", row.names = FALSE, quote = FALSE)
ships <- subset(read.csv("data/ships.csv"), service > 0)
births <- read.csv("data/birthwt.csv")
quine <- read.csv("data/quine.csv")

exact <- function(...) feglm(..., glm.tol = 1e-12, glm.iter = 200, fixef.tol = 1e-11, notes = FALSE)
numbers <- function(fit, ...) list(coef = I(unname(coef(fit))), se = I(as.numeric(se(fit, ...))))
plain <- function(fit) numbers(fit, vcov = "iid", ssc = ssc(K.adj = FALSE))

gravity <- exact(Euros ~ log(dist_km) | Origin + Destination + Product + Year, trade, "poisson")
crossed <- exact(Euros ~ log(dist_km) | Origin^Product + Destination^Year, trade, "poisson")
linear <- feols(log(Euros) ~ log(dist_km) | Origin + Destination + Product, trade, fixef.tol = 1e-11)
rates <- exact(incidents ~ period | type + year, ships, "poisson", offset = ~ log(service))
logit <- exact(low ~ lwt + smoke | age + race, births, "binomial")
counts <- fenegbin(Days ~ Sex + Lrn | Age + Eth, quine, fixef.tol = 1e-11, deriv.tol = 1e-11,
                   opt.control = list(rel.tol = 1e-14, x.tol = 1e-12, sing.tol = 1e-16))
jsonlite::write_json(list(
  gravity = numbers(gravity, cluster = ~ Origin),
  gravity_two_way = numbers(gravity, cluster = ~ Origin + Destination, ssc = ssc(G.df = "conventional")),
  gravity_pairs = numbers(gravity, cluster = ~ Origin^Destination),
  crossed = numbers(crossed, cluster = ~ Origin),
  linear = numbers(linear, vcov = "iid"),
  linear_robust = numbers(linear, vcov = "hetero"),
  weighted = numbers(update(linear, weights = ~ dist_km), vcov = "iid"),
  rates = plain(rates),
  logit = plain(logit),
  logit_robust = numbers(logit, vcov = "hetero"),
  probit = plain(exact(low ~ lwt + smoke | age + race, births, binomial("probit"))),
  negative_binomial = unname(c(coef(counts), counts$theta)),
  logit_rows = nobs(logit),
  effects = lapply(fixef(linear, fixef.tol = 1e-11), as.list)
), "absorbed.json", digits = NA, auto_unbox = TRUE)
