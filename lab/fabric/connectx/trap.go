package connectx

import "github.com/ibboot/ibboot/lab/fabric/ibswitch"

const (
	methodTrap        = 0x05
	methodTrapRepress = 0x07
	attrNotice        = 0x02

	smpTransaction = 8
	smpAttribute   = 16
)

// Offsets in the Notice of trap 144.
const (
	noticeType         = 0
	noticeProducer     = 3
	noticeNumber       = 4
	noticeIssuer       = 6
	noticeLID          = 12
	noticeLocalChanges = 15
	noticeCapabilities = 16
	noticeChangeFlags  = 20
)

// trapDescription tells the subnet manager that the node description has changed.
func (f *function) trapDescription() {
	const genericInfo, adapter, localChange, descriptionChanged = 0x84, 1, 144, 1
	p := &f.port
	if p.state() != portActive {
		return
	}
	p.traps++
	smp := make([]byte, madSize)
	copy(smp, []byte{1, ibswitch.ClassLIDRouted, 1, methodTrap})
	be.PutUint64(smp[smpTransaction:], p.traps)
	be.PutUint16(smp[smpAttribute:], attrNotice)

	notice := smp[smpData:]
	notice[noticeType], notice[noticeProducer], notice[noticeLocalChanges] = genericInfo, adapter, 1
	be.PutUint16(notice[noticeNumber:], localChange)
	be.PutUint16(notice[noticeIssuer:], p.lid())
	be.PutUint16(notice[noticeLID:], p.lid())
	be.PutUint16(notice[noticeChangeFlags:], descriptionChanged)
	if !f.config.TrapWithoutMask {
		copy(notice[noticeCapabilities:][:4], p.info[infoCapabilities:])
	}
	f.transmit(packet{slid: p.lid(), dlid: be.Uint16(p.info[infoSMLID:]), pkey: defaultPKey, payload: smp})
}

func isTrapRepress(smp ibswitch.MAD) bool {
	return len(smp) == madSize && smp.Method() == methodTrapRepress
}
