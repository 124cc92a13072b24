"""The analyst on the questions of Defog's sql-eval (Apache-2.0), through `uptier eval`."""
