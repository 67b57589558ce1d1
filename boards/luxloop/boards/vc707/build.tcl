# Builds luxloop.bit:  vivado -mode batch -source build.tcl
cd [file dirname [file normalize [info script]]]
file delete luxloop.bit

create_project -force -part xc7vx485tffg1761-2 luxloop vivado
read_verilog luxloop.v
read_xdc pins.xdc
read_xdc clocks.xdc

create_ip -vendor xilinx.com -library ip -name xdma -module_name luxloop_xdma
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

synth_design -top luxloop
# These name clocks that exist only once the core and the clock managers are in the netlist.
read_xdc -unmanaged crossings.xdc
opt_design
place_design
phys_opt_design
route_design
phys_opt_design

write_checkpoint -force routed.dcp
report_utilization -file utilisation.rpt
report_timing_summary -report_unconstrained -file timing.rpt
report_cdc -file crossings.rpt
report_drc -file drc.rpt

# Vivado itself would write a bitstream whatever the slack.
foreach kind {setup hold} {
    set slack [get_property SLACK [get_timing_paths -$kind -max_paths 1]]
    if {![string is double -strict $slack] || $slack < 0} {
        puts "ERROR: timing failed: the worst $kind slack is '$slack' ns; see timing.rpt"
        exit 1
    }
    puts "The worst $kind slack is $slack ns"
}
write_bitstream -force luxloop.bit
