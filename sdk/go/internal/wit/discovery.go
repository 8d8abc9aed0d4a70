package wit

// Version is the API server's version.
type Version struct {
	Major, Minor uint32
	GitVersion   string
}

// Group is an API group, with its preferred version first.
type Group struct {
	Name        string
	APIVersions []string
}

// ServedKind is what discovery says of one kind.
type ServedKind struct {
	Kind, Plural        string
	Namespaced          bool
	Verbs, Subresources []string
}

// ServerVersion asks discovery for the version.
func ServerVersion() (Version, error) {
	return discover(func() { discoveryVersion(cluster, &out) }, func(words []uint32) Version {
		return Version{Major: words[0], Minor: words[1], GitVersion: liftString(words[2:])}
	})
}

// Groups asks discovery for the API groups.
func Groups() ([]Group, error) {
	return discover(func() { discoveryGroups(cluster, &out) }, func(words []uint32) []Group {
		return liftList(words, 4, func(words []uint32) Group {
			return Group{Name: liftString(words), APIVersions: liftList(words[2:], 2, liftString)}
		})
	})
}

// Kinds asks discovery for the kinds of an API version, which has none if it is not served.
func Kinds(apiVersion string) ([]ServedKind, error) {
	return discover(func() { discoveryKinds(cluster, valid(apiVersion), &out) }, func(words []uint32) []ServedKind {
		return liftList(words, 11, func(words []uint32) ServedKind {
			return ServedKind{
				Kind:         liftString(words[2:]),
				Plural:       liftString(words[4:]),
				Namespaced:   isSet(words[6]),
				Verbs:        liftList(words[7:], 2, liftString),
				Subresources: liftList(words[9:], 2, liftString),
			}
		})
	})
}

func discover[T any](call func(), lift func([]uint32) T) (answer T, err error) {
	defer begin().Unlock()
	if err := needCluster(); err != nil {
		return answer, err
	}
	call()
	if err := failure(); err != nil {
		return answer, err
	}
	return lift(out[1:]), nil
}

//go:wasmimport bulkhead:controller/discovery@0.1.1 version
func discoveryVersion(cluster uint32, out *reply)

//go:wasmimport bulkhead:controller/discovery@0.1.1 groups
func discoveryGroups(cluster uint32, out *reply)

//go:wasmimport bulkhead:controller/discovery@0.1.1 kinds
func discoveryKinds(cluster uint32, apiVersion string, out *reply)
