moebench_layer(import PUBLIC moebench_core moebench_record PRIVATE moebench_topology)
    set_source_files_properties(store.cpp PROPERTIES COMPILE_DEFINITIONS
                                "MOEBENCH_VERSION=\"${PROJECT_VERSION}\"")
