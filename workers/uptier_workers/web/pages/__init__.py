"""The dashboard: a module for each page. `site` puts them together."""
