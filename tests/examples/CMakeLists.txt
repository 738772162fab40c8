add_pytest(examples .)
