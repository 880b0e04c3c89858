moebench_layer(sim/nccl_ep PUBLIC moebench_sim_nccl moebench_nccl_ep_headers PRIVATE moebench_base)
# The product looks these up by name, so nothing else would bring them into a program.
target_link_options(moebench_sim_nccl_ep INTERFACE LINKER:--undefined=ncclEpGetVersion
                    "LINKER:--export-dynamic-symbol=ncclEp*")
