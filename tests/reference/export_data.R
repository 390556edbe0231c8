# Writes the public data sets in data/. Run from this folder.
sets <- list(
  airquality = na.omit(airquality),
  biochemists = pscl::bioChemists,
  birthwt = transform(MASS::birthwt, race = c("white", "black", "other")[race]),
  cereal = MASS::UScereal,
  clotting = data.frame(
    u = rep(c(5, 10, 15, 20, 30, 40, 60, 80, 100), 2),
    lot = rep(c("one", "two"), each = 9),
    time = c(118, 58, 42, 35, 27, 25, 21, 19, 18, 69, 35, 26, 21, 18, 16, 13, 12, 12)
  ),
  endometrial = get(data(endometrial, package = "brglm2")),
  esoph = esoph,
  housing = MASS::housing,
  insurance = transform(MASS::Insurance, District = paste0("d", District)),
  mcycle = MASS::mcycle,
  menarche = MASS::menarche,
  mtcars = mtcars,
  pima = MASS::Pima.tr,
  quine = MASS::quine,
  ships = MASS::ships,
  trees = trees,
  warpbreaks = warpbreaks,
  wine = ordinal::wine
)
for (name in names(sets)) {
  write.csv(sets[[name]], file.path("data", paste0(name, ".csv")), row.names = FALSE)
}
