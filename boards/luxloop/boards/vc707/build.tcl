# Builds luxloop.bit:  vivado -mode batch -source build.tcl
cd [file dirname [file normalize [info script]]]
file delete luxloop.bit

# In memory, since `synth_ip` is not meant for a project on disk.
create_project -in_memory -part xc7vx485tffg1761-2
read_verilog luxloop.v
read_xdc pins.xdc
read_xdc clocks.xdc

file mkdir vivado
create_ip -vendor xilinx.com -library ip -name xdma -module_name luxloop_xdma -dir vivado -force
set_property -dict {
    CONFIG.mode_selection Advanced
    CONFIG.pcie_blk_locn X1Y0
    CONFIG.pl_link_cap_max_link_width X4
    CONFIG.pl_link_cap_max_link_speed 5.0_GT/s
    CONFIG.ref_clk_freq 100_MHz
    CONFIG.axi_data_width 128_bit
    CONFIG.axisten_freq 125
    CONFIG.xdma_axi_intf_mm AXI_Stream
    CONFIG.xdma_rnum_chnl 1
    CONFIG.xdma_wnum_chnl 1
    CONFIG.cfg_mgmt_if false
} [get_ips luxloop_xdma]
generate_target all [get_ips luxloop_xdma]
synth_ip [get_ips luxloop_xdma]

# A memory that is put in block RAM, and would then behave otherwise than in simulation.
set_msg_config -id {Synth 8-6430} -new_severity ERROR
synth_design -top luxloop
# These name clocks that exist only once the core and the clock managers are in the netlist.
read_xdc -unmanaged crossings.xdc
opt_design
write_checkpoint -force unplaced.dcp

# Vivado itself would write a bitstream whatever the slack.
proc timing_failure {} {
    foreach kind {setup hold} {
        set slack [get_property SLACK [get_timing_paths -$kind -max_paths 1]]
        if {![string is double -strict $slack] || $slack < 0} {
            return "the worst $kind slack is '$slack' ns"
        }
        puts "The worst $kind slack is $slack ns"
    }
}

# Directives for placing, physical optimisation and routing. The first row to meet timing is kept.
foreach {place optimise route} {
    Default             Default              Default
    ExtraTimingOpt      AggressiveExplore    AggressiveExplore
    ExtraNetDelay_high  AlternateReplication NoTimingRelaxation
    AltSpreadLogic_high AggressiveFanoutOpt  Explore
} {
    close_design
    open_checkpoint unplaced.dcp
    place_design -directive $place
    phys_opt_design -directive $optimise
    route_design -directive $route
    phys_opt_design
    set failure [timing_failure]
    if {$failure eq ""} break
    puts "With $place, $failure"
}

write_checkpoint -force routed.dcp
report_utilization -file utilisation.rpt
report_timing_summary -report_unconstrained -file timing.rpt
report_cdc -file crossings.rpt
report_drc -file drc.rpt

if {$failure ne ""} {
    puts "ERROR: timing failed: $failure; see timing.rpt, or build for a lower --sample-rate"
    exit 1
}
write_bitstream -force luxloop.bit
