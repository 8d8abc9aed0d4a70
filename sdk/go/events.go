package bulkhead

// This file hands events and resyncs to the informers' handlers.

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bulkhead.dev/go/internal/decode"
	"bulkhead.dev/go/internal/wit"
)

// After so many objects of a resync, the run ends and others get the instance.
const resyncBatch = 200

func (s *source) wantsEvents() bool { return !s.inHost && !s.removed }

func (i *informer) wantsEvents() bool { return slices.ContainsFunc(i.sources, (*source).wantsEvents) }

// deliverEvents takes one batch from the host, and says whether it had a part of the first list.
func (c *hostCache) deliverEvents() (inFirstList bool, err error) {
	if !c.receivesEvents {
		return false, nil
	}
	events, err := wit.TakeEvents()
	if err != nil {
		return false, err
	}
	for position, event := range events {
		inFirstList = inFirstList || event.Initial
		if i := c.receivers[event.Watch]; i != nil && i.wantsEvents() {
			if err := i.deliver(event); err != nil {
				logger.Error(err, "cannot deliver an event")
			}
		}
		// The collector may have it before the batch is through.
		events[position] = wit.Event{}
	}
	return inFirstList, nil
}

func (i *informer) deliver(event wit.Event) (err error) {
	var before, after client.Object
	if event.New != nil {
		if after, err = i.decode(event.New); err != nil {
			return err
		}
	}
	if event.Old != nil {
		// If this fails, the handlers never saw the object, so one that has been repaired is new to them.
		if before, err = i.decode(event.Old); err != nil && after == nil {
			return err
		}
	}
	for _, s := range i.sources {
		switch {
		case !s.wantsEvents():
		case before == nil:
			s.events.OnAdd(after, event.Initial)
		case after != nil:
			s.events.OnUpdate(before, after)
		case event.Relisted:
			s.events.OnDelete(toolscache.DeletedFinalStateUnknown{Key: toolscache.MetaObjectToName(before).String(), Obj: before})
		default:
			s.events.OnDelete(before)
		}
	}
	return nil
}

func (c *hostCache) startResyncs() {
	for _, i := range c.sorted() {
		if len(i.sources) > 0 && i.scope.syncPeriod > 0 {
			go i.resyncForever()
		}
	}
}

func (i *informer) resyncForever() {
	// As in controller-runtime, it is within a tenth of the period, so that the kinds' resyncs spread out.
	period := max(wait.Jitter(i.scope.syncPeriod/10*9, 2.0/9), time.Second)
	for range time.Tick(period) {
		if err := i.resync(); err != nil {
			logger.Error(err, "cannot resync", "watch", i.name)
		}
	}
}

// resync gives each handler an update that changes nothing, for each object.
func (i *informer) resync() error {
	all, err := i.fetch(wit.Query{MetadataOnly: true})
	if err != nil {
		return err
	}
	for count, text := range all {
		if count%resyncBatch == resyncBatch-1 {
			time.Sleep(10 * time.Millisecond)
		}
		var head metav1.PartialObjectMetadata
		if err := decode.Object(text, &head); err != nil {
			return err
		}
		object, err := i.get(client.ObjectKeyFromObject(&head))
		if err != nil {
			return err
		}
		for _, s := range i.sources {
			if object != nil && !s.removed {
				s.events.OnUpdate(object, object)
			}
		}
	}
	return nil
}
