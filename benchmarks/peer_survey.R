# Age-standardised rates of every outcome by ethnicity. Prints CPU seconds for Taylor, then jackknife.
suppressMessages(library(survey))
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
outcomes <- arguments[-1]
shares <- tapply(d$share, d$band, mean)
table <- function(design, outcome) {
  part <- subset(design, !is.na(design$variables[[outcome]]))
  part <- svystandardize(part, by = ~band, over = ~ethnicity, population = shares)
  svyby(reformulate(outcome), ~ethnicity, part, svymean)
}
make <- function() svydesign(~psu, strata = ~stratum, weights = ~weight_person, data = d, nest = TRUE)
seconds <- function(work) sum(system.time(work)[1:2])
taylor <- seconds({ design <- make(); for (outcome in outcomes) table(design, outcome) })
jackknife <- seconds({ design <- as.svrepdesign(make(), "JKn", mse = TRUE); for (outcome in outcomes) suppressWarnings(table(design, outcome)) })
cat(taylor, jackknife, "\n")
