configure_file(lit.site.cfg.in lit.site.cfg @ONLY)
