xtape_add_subfolders()
