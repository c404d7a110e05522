package natscheck

import "testing"

func TestVersionsAreComparedByNumber(t *testing.T) {
	for version, works := range map[string]bool{"2.9.10": false, "2.11.9": false, "1.99.0": false, "": false, "2.12.0": false, "2.12.4": true, "2.12.10": true, "2.100.1-RC.1": true, "3.0.0": true} {
		if err := checkServer(version, 1<<20); (err == nil) != works {
			t.Errorf("%q: %v", version, err)
		}
	}
}
