"""From two sides' suites to rows of the report: which cases there are, and whose definition times each."""
