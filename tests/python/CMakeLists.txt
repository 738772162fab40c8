if(OPWRIGHT_PYTHON)
  add_pytest(python .)
endif()
