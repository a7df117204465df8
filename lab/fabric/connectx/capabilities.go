package connectx

// The pages of QUERY_HCA_CAP. All others are zeros, which keeps the driver away
// from the e-switch, the tracer, on-demand paging and much else.
const (
	pageGeneral   = 0
	pageOffloads  = 6
	pageFlowTable = 7
)

// The modifier's low bit chooses between maximum and current, which are the same.
func (f *function) queryCapabilities(c command) status {
	copy(c.out.from("capability"), f.capabilities[c.modifier()>>1])
	return statusOK
}

func (f *function) setCapabilities(c command) status {
	copy(f.capabilities[c.modifier()>>1], c.in.from("capability"))
	return statusOK
}

// defaultCapabilities returns a set that works. It has not been minimised.
func (f *function) defaultCapabilities() map[uint16][]byte {
	general := f.blank("cmd_hca_cap").fill(values{
		"num_ports": 1, "log_pg_sz": pageShift, "uar_sz": 5, "cqe_version": 1, "log_max_msg": 30,
		"log_max_qp": 17, "log_max_qp_sz": 15, "log_max_srq": 23, "log_max_srq_sz": 15,
		"log_max_cq": 24, "log_max_cq_sz": 22, "log_max_eq": 6, "log_max_eq_sz": 22,
		"log_max_mkey": 24, "log_max_mrw_sz": 64, "log_max_klm_list_size": 16,
		"log_max_pd": 24, "log_max_xrcd": 24, "log_max_ra_req_qp": 4, "log_max_ra_res_qp": 4,
		"log_max_mcg": 21, "max_qp_mcg": 240, "max_qp_cnt": 255,
		"log_max_transport_domain": 16, "log_max_rq": 23, "log_max_sq": 23, "log_max_tir": 16, "log_max_tis": 23,
		"log_max_rqt": 16, "log_max_rqt_size": 11, "log_max_rmp": 23, "log_max_wq_sz": 15,
		"max_wqe_sz_sq": 1024, "max_wqe_sz_rq": 512, "local_ca_ack_delay": 16, "stat_rate_support": 0xffff,
		"device_frequency_mhz": clockKHz / 1000, "device_frequency_khz": clockKHz,
		"rc": 1, "uc": 1, "ud": 1, "pkv": 1, "qkv": 1, "block_lb_mc": 1, "bf": 1, "log_bf_reg_size": 9,
		"cq_moderation": 1, "vport_counters": 1, "driver_version": 1, "fast_teardown": 1, "force_teardown": 1,

		"xrc":           1, // mlx5_ib does not start without it
		"ib_virt":       1, // the driver asks about the port by commands, not by MAD_IFC
		"set_deth_sqpn": 1, // QP1 sends from one UD queue pair for each P_Key

		// This spares the guest about 6,000 CREATE_MKEY commands at each start.
		"umr_modify_entity_size_disabled": 1,

		"ipoib_basic_offloads":    bit(f.config.PlainIPoIB),
		"ipoib_enhanced_offloads": bit(!f.config.PlainIPoIB),
	})
	offloads := f.blank("per_protocol_networking_offload_caps").fill(values{
		"csum_cap": 1, "max_lso_cap": logMaxSend, "rss_ind_tbl_cap": 11, "self_lb_en_modifiable": 1,
	})
	flowTable := f.blank("flow_table_nic_cap")
	flowTable.sub("flow_table_properties_nic_receive").fill(values{
		"ft_support": 1, "flow_modify_en": 1, "modify_root": 1, "identified_miss_table_mode": 1, "flow_table_modify": 1,
		"max_ft_level": 255, "log_max_ft_size": 24, "log_max_ft_num": 16, "log_max_flow": 24, "log_max_destination": 6,
		"ft_field_support.outer_ip_version":  1,
		"ft_field_support.outer_ip_protocol": 1,
		"ft_field_support.outer_ether_type":  1,
	})
	return map[uint16][]byte{pageGeneral: general.bytes, pageOffloads: offloads.bytes, pageFlowTable: flowTable.bytes}
}
