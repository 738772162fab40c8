add_pytest(whisper)
