if(TARGET python_package)
  add_pytest(llama)
endif()
