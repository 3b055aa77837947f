# R's mirt on a table whose first column is ids: Rscript mirt.R FILE [checks]
suppressMessages(library(mirt))
arguments <- commandArgs(trailingOnly = TRUE)
with_checks <- length(arguments) > 1
fit <- mirt(read.csv(arguments[1])[-1], 1, "2PL", SE = with_checks, verbose = FALSE)
if (with_checks) {
  found <- list(M2(fit), residuals(fit, type = "Q3", verbose = FALSE), itemfit(fit), personfit(fit))
}
