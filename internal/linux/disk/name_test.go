package disk

import "testing"

func TestNames(t *testing.T) {
	d := &Disk{Name: "nvme0n1", Place: Place{Controller: "0000:3b:00.0"}, Volumes: []*Volume{
		{}, {Partition: Partition{PartUUID: "1234abcd-01"}, Format: Format{UUID: "ABCD-1234", Label: "my boot"}},
	}}
	for given, want := range map[string]bool{
		"nvme0n1": true, "/dev/NVMe0n1": true, "3B:00.0": true, "0000:3b:00.0": true, "uuid=abcd-1234": true, "PARTUUID=1234ABCD-01": true, `LABEL="my boot"`: true,
		"nvme1n1": false, "sdaa": false, "3b:00.1": false, "LABEL=My Boot": false, "UUID=1234abcd-01": false, `LABEL=""`: false,
	} {
		if o, err := ParseOption(given); err != nil || o.Named.Fits(d) != want {
			t.Errorf("%s: got %v, %v", given, o, err)
		}
	}
	for _, given := range []string{"sda1", "nvme0n1p2", "nvme0", "firmwre", "UUID=", "/dev/disk/by-id/x"} {
		if o, err := ParseOption(given); err == nil {
			t.Errorf("%s is taken for %v", given, o)
		}
	}
}
